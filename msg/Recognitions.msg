# Everything seen in one frame, with that frame's own header.
std_msgs/Header header
Recognition[] recognitions
