"""The baseline over ROS: it is given the boxes, and runs eager ResNet-50 on each in its callback."""

import rclpy
from sensor_msgs.msg import Image

from cl_perception.boxes import Box
from cl_perception.evaluation.bench.baselines import eager_resnet
from cl_perception.media.encodings import colour_of
from cl_perception.msg import Recognition, Recognitions


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("cl_perception", automatically_declare_parameters_from_overrides=True)
    name, numbers = eager_resnet(node.get_parameter("threads").value), node.get_parameter("boxes").value
    boxes = [Box(*numbers[start : start + 4]) for start in range(0, len(numbers), 4)]
    answers = node.create_publisher(Recognitions, "~/recognitions", 10)

    def answer(message: Image) -> None:
        image = colour_of(message)
        named = [Recognition(label=str(name(image[box.slices]))) for box in boxes]
        answers.publish(Recognitions(header=message.header, recognitions=named))

    node.create_subscription(Image, "image", answer, 1)  # the shortest queue gives it the freshest frames
    node.get_logger().info("Ready.")
    rclpy.spin(node)


if __name__ == "__main__":
    main()
