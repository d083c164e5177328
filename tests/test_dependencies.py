import pytest

from toolkit.dependencies import require_modules
from toolkit.errors import ToolkitError


def test_error_names_only_the_missing_modules_and_their_extra():
    with pytest.raises(ToolkitError, match=r'^--ray needs absent_module: run pip install "\.\[farm\]"'):
        require_modules("numpy", "absent_module", extra="farm", feature="--ray")
