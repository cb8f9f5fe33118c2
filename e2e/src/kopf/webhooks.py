"""The example's admission webhooks on kopf, which registers them when it starts."""

from collections.abc import AsyncIterator
from typing import Any

import kopf

WIDGETS = ("example.com", "v1", "widgets")


async def behind_the_service(
    handle: kopf.WebhookFn,
) -> AsyncIterator[kopf.WebhookClientConfig]:
    """Serve as kopf does, but register the Service and not the pod's URL."""
    server = kopf.WebhookServer(
        addr="0.0.0.0",
        port=9443,
        cafile="/certs/ca.crt",
        certfile="/certs/tls.crt",
        pkeyfile="/certs/tls.key",
    )
    async for config in server(handle):
        yield {
            "caBundle": config["caBundle"],
            "service": {
                "namespace": "widgets",
                "name": "widget-operator",
                "path": "",
                "port": 443,
            },
        }


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.admission.server = behind_the_service
    settings.admission.managed = "widgets.example.com"


# A pod that stops takes away every webhook that is not persistent, also from its successor.
@kopf.on.mutate(*WIDGETS, persistent=True)
def default(spec: kopf.Spec, patch: kopf.Patch, **_: Any) -> None:
    if "color" not in spec:
        patch.spec["color"] = "blue"


@kopf.on.validate(*WIDGETS, persistent=True)
def validate(spec: kopf.Spec, **_: Any) -> None:
    if spec["replicas"] > 10:
        raise kopf.AdmissionError("spec.replicas: must be at most 10")
