# One teaching.
string id
string label
builtin_interfaces/Time taught_at
uint32 frames
uint32 distinct_views
