"""Made-up traffic with planted profiles, for the demo, tests and benchmarks."""

from visitprofiles.simulation.arrivals import Crowd
from visitprofiles.simulation.files import write_log, write_truth
from visitprofiles.simulation.live import LiveTraffic
from visitprofiles.simulation.site import NOISE, Site
from visitprofiles.simulation.traffic import Traffic, simulate

__all__ = [
    "NOISE",
    "Crowd",
    "LiveTraffic",
    "Site",
    "Traffic",
    "simulate",
    "write_log",
    "write_truth",
]
