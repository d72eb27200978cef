# Every method as its constructor defines it.
{}
