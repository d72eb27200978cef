# @package generator
divergence: kl
