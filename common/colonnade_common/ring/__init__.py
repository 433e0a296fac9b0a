"""What the three sides of the masked product share. All arithmetic is modulo 2⁶⁴.

For a client's matrix M and the server's vectors v, with R and c₁ from the client's seed and U from the server's:

1. Once, the client sends M + R. For each v, the server sends v + U.
2. The helper, which drew both seeds, gives the server c₂ = RᵀU − c₁.
3. The client's share is Mᵀ(v + U) + c₁, and the server's is c₂ − (M + R)ᵀU. They add up to Mᵀv.
4. The party that is not to learn the result sends its share to the one that is.

This assumes that the parties follow the protocol and that the helper colludes with nobody.
The conversations are in `products.py` of each role.
"""

from colonnade_common.ring.arithmetic import Ring, RingOverflowError, decode
from colonnade_common.ring.operands import Fixed

__all__ = ["Fixed", "Ring", "RingOverflowError", "decode"]
