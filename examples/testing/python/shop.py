"""The code under test: three chores for the shop, written with the official client."""

from kubernetes.client import ApiException, AppsV1Api, CoreV1Api
from urllib3.exceptions import ProtocolError

ATTEMPTS = 3


def release(api, image):
    template = {"spec": {"containers": [{"name": "web", "image": image}]}}
    AppsV1Api(api).patch_namespaced_deployment("shop", "default", {"spec": {"template": template}})


def add_replica(api):
    """Reads, changes and writes, and starts over if somebody else has written in between."""
    apps = AppsV1Api(api)
    for _ in range(ATTEMPTS):
        deployment = apps.read_namespaced_deployment("shop", "default")
        deployment.spec.replicas += 1
        try:
            return apps.replace_namespaced_deployment("shop", "default", deployment)
        except ApiException as error:
            if error.status != 409:
                raise
    raise RuntimeError("the Deployment keeps changing")


def record_order(api, number):
    """With no reply, the write may or may not have been made. The order's fixed name makes it safe to try again."""
    for _ in range(ATTEMPTS):
        try:
            CoreV1Api(api).create_namespaced_config_map("default", {"metadata": {"name": f"order-{number}"}})
            return
        except ProtocolError:
            continue
        except ApiException as error:
            if error.status == 409:  # It exists already.
                return
            raise
    raise RuntimeError("the API does not answer")
