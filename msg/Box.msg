# A rectangle in the image, in pixels, from its top left corner.
int32 x
int32 y
int32 width
int32 height
