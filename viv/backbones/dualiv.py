from dataclasses import dataclass
from viv.backbones.kernels import KernelBackbone
@dataclass(kw_only=True, eq=False)
class DualIV(KernelBackbone):
    pass
