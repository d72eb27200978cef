from dataclasses import dataclass
from viv.backbones.kernels import KernelBackbone
@dataclass(kw_only=True, eq=False)
class KernelIV(KernelBackbone):
    def _dual(self): return False
