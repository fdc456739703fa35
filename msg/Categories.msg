# Every label that has been taught.
string[] labels
