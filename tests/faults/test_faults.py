import pytest

from tests.faults.faults import FAULTS, run_faults
from tests.support.services import need_kafka_programs, need_redis_program


@pytest.mark.timeout(900)
def test_nothing_is_lost_or_counted_twice_through_one_fault_of_each_kind():
    need_kafka_programs()
    need_redis_program()
    rig = run_faults(len(FAULTS), seed=1)
    assert rig.verifier.checks == 5
    assert rig.verifier.sessions > 200
    assert rig.verifier.models > 3
