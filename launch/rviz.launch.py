"""Starts RViz alone, to watch a robot from another computer."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription

CONFIG = Path(get_package_share_directory("cl_perception")) / "config" / "cl_perception.rviz"


def generate_launch_description() -> LaunchDescription:
    namespace, compressed = LaunchConfiguration("namespace"), LaunchConfiguration("compressed")
    rviz = {
        "package": "rviz2",
        "executable": "rviz2",
        "namespace": namespace,
        "arguments": ["-d", str(CONFIG), "-f", LaunchConfiguration("fixed_frame")],
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("namespace", default_value="", description="The perception node's namespace."),
            DeclareLaunchArgument("fixed_frame", default_value="camera_link", description="For the boxes in metres."),
            DeclareLaunchArgument("compressed", default_value="false", description="Take the overlay as JPEG."),
            Node(**rviz, condition=UnlessCondition(compressed)),
            Node(**rviz, condition=IfCondition(compressed), remappings=[("cl_perception/overlay", "overlay_here")]),
            Node(
                package="image_transport",
                executable="republish",
                namespace=namespace,
                arguments=["compressed", "raw"],  # Humble reads these, and later versions the parameters
                parameters=[{"in_transport": "compressed", "out_transport": "raw"}],
                remappings=[("in/compressed", "cl_perception/overlay/compressed"), ("out", "overlay_here")],
                condition=IfCondition(compressed),
            ),
        ]
    )
