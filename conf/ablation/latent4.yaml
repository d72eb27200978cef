# @package generator
latent: 4
