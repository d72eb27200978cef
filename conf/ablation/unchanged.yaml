# @package generator
{}
