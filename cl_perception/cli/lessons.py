"""cl_perception list, forget, rename, undo, export and import. They use the store alone, and so start no backbone."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cl_perception.cli.options import add_store
from cl_perception.memory.archive import export_lessons, import_lessons
from cl_perception.memory.lesson import counted, describe
from cl_perception.memory.store import Store


def add_commands(add: Callable[..., ArgumentParser]) -> None:
    def command(name: str, run: Callable[[Namespace], None], text: str, *positionals: str) -> ArgumentParser:
        parser = add(name, help=text, description=text)
        for positional in positionals:
            parser.add_argument(positional)
        add_store(parser)
        parser.set_defaults(run=run)
        return parser

    listing = command("list", list_taught, "list the categories")
    listing.add_argument("--lessons", action="store_true", help="list each lesson, with its id")
    command("forget", forget, "forget a category, or one lesson by its id, for good", "label_or_id")
    command("rename", rename, "rename a category, or relabel one lesson", "label_or_id", "new_label")
    command("undo", undo, "forget the newest lesson")
    exporting = command("export", export, "write categories to a file, for another robot", "file")
    exporting.add_argument("labels", nargs="*", metavar="LABEL", help="default: all")
    exporting.add_argument("--with-weights", action="store_true", help="add the networks, for a robot that is offline")
    command("import", take_in, "add the categories of an exported file", "file")


def list_taught(arguments: Namespace) -> None:
    lessons = Store(arguments.store, create=False).lessons()
    if arguments.lessons:
        for each in lessons:
            print(
                each.id,
                f"{each.taught_at.astimezone():%Y-%m-%d %H:%M}",
                each.label,
                counted(each.frames, "picture"),
                sep="\t",
            )
    else:
        for label, count in Counter(each.label for each in lessons).items():
            print(label, counted(count, "lesson"), sep="\t")


def forget(arguments: Namespace) -> None:
    print(f"Forgot {describe(Store(arguments.store, create=False).forget(arguments.label_or_id))}.")


def rename(arguments: Namespace) -> None:
    lessons = Store(arguments.store, create=False).rename(arguments.label_or_id, arguments.new_label)
    print(f"Renamed {describe(lessons)} to {arguments.new_label!r}.")


def undo(arguments: Namespace) -> None:
    print(f"Forgot {describe([Store(arguments.store, create=False).undo()])}.")


def export(arguments: Namespace) -> None:
    store = Store(arguments.store, create=False)
    lessons = export_lessons(store, Path(arguments.file), arguments.labels, arguments.with_weights)
    print(f"Exported {counted(len(lessons), 'lesson')} to {arguments.file}.")


def take_in(arguments: Namespace) -> None:
    print(f"Imported {counted(len(import_lessons(Store(arguments.store), Path(arguments.file))), 'new lesson')}.")
