# @package generator
learn_variance: true
