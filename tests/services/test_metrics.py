import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from csilink_web.metrics import count_request, exposition


def test_requests_that_are_counted_together_fall_in_their_own_buckets():
    async def count():
        for seconds in (0.0002, 0.00025, 0.0003, 99):
            count_request("counted together", 200, seconds)
        await asyncio.sleep(0)

    asyncio.run(count())
    found = {
        sample.labels.get("le", sample.name.rpartition("_")[2]): sample.value
        for family in text_string_to_metric_families(exposition().decode())
        for sample in family.samples
        if sample.labels.get("route") == "counted together"
    }
    assert [found[name] for name in ("0.00025", "0.0005", "30.0", "+Inf", "total")] == [
        2,
        3,
        3,
        4,
        4,
    ]
    assert found["sum"] == pytest.approx(99.00075)
