"""An adapter that fails costs only its own features, and `doctor` shows the failure."""

import pytest
from lib import toolchain
from support import need, needs_wake

pytestmark = needs_wake
REST = "\nimport time\ncounter = 3\nprint('ready')\ntime.sleep(3600)"


@pytest.fixture
def with_frameworks(script):
    return lambda source: script(source + REST, python=need(toolchain.apps) / "python")


@pytest.mark.parametrize("name", ["flask", "django.conf", "sqlalchemy", "gevent.hub"])
def test_a_mocked_library_is_no_obstacle(script, repl, name):
    app = script(f"import sys, unittest.mock as m; sys.modules[{name!r}] = m.MagicMock()" + REST)
    call = repl("--json", app, "counter").json
    assert call["value"] == 3 and name in call["notes"][0]


def test_a_failing_adapter_costs_a_note_and_shows_in_doctor(with_frameworks, repl):
    app = with_frameworks("import flask; app = flask.Flask('x'); app.app_context = None")
    call = repl("--json", app, "len(probe.routes())").json
    assert call["value"] == 1
    assert "Flask failed (TypeError" in call["notes"][0]
    doctor = repl("doctor", "--json", app)
    (fault,) = [one["message"] for one in doctor.json["checks"] if one["check"] == "fault"]
    assert doctor.code == 0 and "TypeError" in fault and "flask.py" in fault


def test_the_dev_rule_fails_closed_on_settings_that_cannot_be_read(with_frameworks, repl):
    app = with_frameworks("from django.conf import settings; settings.configure(DATABASES=None)")
    call = repl(app, "counter")
    assert call.code == 3 and "settings of Django cannot be read" in call.err
