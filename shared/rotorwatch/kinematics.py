"""Fault orders of machine components, as multiples of the speed that is stated for the machine."""

from msgspec import Struct


class Bearing(Struct, frozen=True, array_like=True):
    bpfo: float  # ball pass frequency, outer race
    bpfi: float  # ball pass frequency, inner race
    bsf: float  # ball spin frequency
    ftf: float  # fundamental train (cage) frequency
    shaft: float = 1.0  # the speed of the bearing's own shaft

    @property
    def ball_defect(self) -> float:
        """A defect on a rolling element strikes both races in each spin."""
        return 2 * self.bsf


class Gear(Struct, frozen=True, array_like=True):
    """One gear stage."""

    mesh: float
    impacts: tuple[float, ...]  # the impact rate of a damaged tooth, for each member of the stage
