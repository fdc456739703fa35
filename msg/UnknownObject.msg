# An object that stays in view and has no name. Teach it with {label: ..., track_id: ...}.
std_msgs/Header header
uint32 track_id
Box box
sensor_msgs/Image thumbnail
