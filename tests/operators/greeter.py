"""A kopf operator. It answers each Greeting in its status, and says goodbye on standard output."""

import kopf


@kopf.on.create("greetings")
def greet(spec: kopf.Spec, **_: object) -> dict[str, str]:
    return {"text": f"Hello, {spec['to']}"}


@kopf.on.delete("greetings")
def part(spec: kopf.Spec, **_: object) -> None:
    print(f"Goodbye, {spec['to']}", flush=True)
