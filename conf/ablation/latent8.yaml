# @package generator
latent: 8
