"""However a set of lessons came about, it gives the same scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cl_perception import Recognizer
from cl_perception.memory.store import Store

NAMES = ("mug", "duck", "car", "brick")
LESSONS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from(NAMES)), min_size=1, max_size=4, unique_by=lambda each: each[1]
)
few = settings(max_examples=6)


@pytest.fixture
def answers(robot, photos):
    crops = [photos(name, room=1)[0] for name in (*NAMES, "ball")]

    def ask(recognizer=robot):
        predictions = recognizer.predict(crops)
        return [each.closest for each in predictions], pytest.approx([each.score for each in predictions], abs=1e-5)

    return ask


def assert_same(first, second):
    assert first[0] == second[0]
    assert first[1].expected == second[1]


@pytest.fixture
def start_with(robot, observed):
    def start(lessons):
        for label in robot.categories:
            robot.forget(label)
        return [robot.keep(label, observed(name)) for label, name in lessons]

    return start


@few
@given(LESSONS, st.data())
def test_the_order_of_teaching_does_not_matter(start_with, answers, lessons, data):
    start_with(lessons)
    before = answers()
    start_with(data.draw(st.permutations(lessons)))
    assert_same(answers(), before)


@few
@given(LESSONS, st.sampled_from("abz"), st.sampled_from(["undo", "id", "label"]))
def test_teaching_then_forgetting_restores_the_scores(robot, start_with, observed, answers, lessons, label, way):
    start_with(lessons)
    before = answers()
    extra = robot.keep("z" if way == "label" else label, observed("teddy"))
    robot.undo() if way == "undo" else robot.forget(getattr(extra, way))
    assert_same(answers(), before)


@few
@given(LESSONS, st.sampled_from("abz"), st.sampled_from(["id", "label"]))
def test_renaming_equals_having_taught_that_name(robot, start_with, answers, lessons, new_label, way):
    first, *_ = start_with(lessons)
    robot.rename(getattr(first, way), new_label)
    renamed = answers()
    is_renamed = [i == 0 or (way == "label" and label == first.label) for i, (label, _) in enumerate(lessons)]
    start_with([(new_label if hit else label, name) for hit, (label, name) in zip(is_renamed, lessons, strict=True)])
    assert_same(answers(), renamed)


def test_a_lesson_depends_on_its_own_pictures_alone(robot, photos, teach, answers):
    pictures = photos("mug") + photos("mug", room=2)
    robot.learn("mug", pictures)
    alone = answers()
    robot.undo()
    teach(robot, "duck")
    robot.learn("mug", pictures[::-1])
    robot.forget("duck")
    assert_same(answers(), alone)


def test_a_crop_does_not_depend_on_its_batch(robot, teach, photos):
    teach(robot, "mug", "duck")
    crops = photos("mug", 1) + photos("car", 1)
    singly = [robot.predict([crop])[0].score for crop in crops]
    assert [each.score for each in robot.predict(crops)] == pytest.approx(singly, abs=1e-5)


def test_a_reopened_memory_gives_the_same_scores(robot, teach, store, answers, table_of):
    teach(robot, "car", "mug", "duck")
    image = table_of("mug", "duck")[0].frame.image
    with Recognizer(store, device="cpu") as reopened:
        assert_same(answers(reopened), answers())
        assert np.array_equal([each.box for each in reopened.detect(image)], [each.box for each in robot.detect(image)])


def test_the_cache_of_a_large_memory_changes_no_score(robot, tmp_path, teach, answers, monkeypatch):
    monkeypatch.setattr("cl_perception.learners.pool.LESSONS_BETWEEN_CACHINGS", 2)
    with Recognizer(tmp_path, device="cpu") as first:
        teach(first, "mug", "duck", "car")
        with Recognizer(tmp_path, device="cpu") as second:
            assert Store(tmp_path).path.stat().st_size > 10_000_000
            teach(robot, "mug", "duck", "car")
            assert_same(answers(second), answers())
            for recognizer in (robot, first):
                recognizer.forget("mug")
            second.refresh()
            assert_same(answers(second), answers())
