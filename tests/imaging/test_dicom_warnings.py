import logging
import warnings

from pydicom import Dataset

from lgeseg.imaging.dicom_warnings import quietly


def test_no_tag_is_quoted_when_one_scan_is_read_while_another_is_saved(caplog):
    reading, saving = quietly(), quietly()
    with warnings.catch_warnings(record=True, action="always") as shown:
        reading.__enter__()
        saving.__enter__()
        reading.__exit__(None, None, None)
        Dataset().StudyInstanceUID = "Doe^Jane"
        saving.__exit__(None, None, None)
        warnings.warn("the caller's own", stacklevel=1)

    assert [str(one.message) for one in shown] == ["the caller's own"]
    assert "Doe" not in caplog.text
    assert not logging.getLogger("pydicom").disabled
