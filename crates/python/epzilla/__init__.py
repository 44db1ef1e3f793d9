"""Standing SQL triggers on event streams.

Try rules on data in this process with `run`, or step by step with an `Engine`. Work with a running system through
`connect` or `connect_async`, and start a private one with `local`.

>>> import epzilla
>>> readings = [{"sensor": "boiler", "celsius": 97.5}, {"sensor": "porch", "celsius": 12.0}]
>>> [alert.row for alert in epzilla.run("SELECT sensor FROM readings WHERE celsius > 90", {"readings": readings})]
[{'sensor': 'boiler'}]
"""

from _epzilla.native import VERSION

from ._client import AsyncClient, Client, connect, connect_async
from ._engine import Engine
from ._errors import (
    ChangedError,
    ConfigError,
    DeniedError,
    EpzillaWarning,
    Error,
    ExpiredError,
    InputError,
    InvalidError,
    OtherSystemError,
    RefusedError,
    RejectError,
    RejectWarning,
    RuleError,
    UnavailableError,
)
from ._local import System, local
from ._producer import AsyncProducer, Producer
from ._records import Alert, Applied, Change, Decision, Outcome, Receipt, Reject, Report, Revision
from ._result import Result
from ._run import check, explain, infer, run, why
from ._subscription import AsyncSubscription, Subscription

__version__ = VERSION

__all__ = [
    "Alert",
    "Applied",
    "AsyncClient",
    "AsyncProducer",
    "AsyncSubscription",
    "Change",
    "ChangedError",
    "Client",
    "ConfigError",
    "Decision",
    "DeniedError",
    "Engine",
    "EpzillaWarning",
    "Error",
    "ExpiredError",
    "InputError",
    "InvalidError",
    "OtherSystemError",
    "Outcome",
    "Producer",
    "Receipt",
    "RefusedError",
    "Reject",
    "RejectError",
    "RejectWarning",
    "Report",
    "Result",
    "Revision",
    "RuleError",
    "Subscription",
    "System",
    "UnavailableError",
    "check",
    "connect",
    "connect_async",
    "explain",
    "infer",
    "local",
    "run",
    "why",
]
