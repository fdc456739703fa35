# One object in a frame.

string label      # Its name; empty when it is unknown.
string closest    # The best name regardless; empty when nothing has been taught.
float32 score     # 0 to 1: the chance that `closest` is right.
Box box
uint32 track_id   # The same for as long as the object is followed. A goal can name it.

# A box in metres that stands upright on the object's support, in the frame of the header.
# Its z axis points up from the support, and its x axis along the longer side.
bool has_box_3d
geometry_msgs/Pose pose
geometry_msgs/Vector3 size

# mono8, the size of `box`, 255 on the object. Empty unless masks were asked for.
sensor_msgs/Image mask
