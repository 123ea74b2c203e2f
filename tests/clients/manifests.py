"""Small manifests, all about something called `web`."""

PORT = 8123


def service(port=None, name="web", namespace="default", **spec):
    spec = {"selector": {"app": "web"}, "ports": [{"port": PORT, "targetPort": 80, **(port or {})}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def pod(name="web-a", labels=None, annotations=None, namespace="default", container=None, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {"app": "web"}, "annotations": annotations}
    ports = [{"name": "http", "containerPort": 80}]
    containers = [{"name": "web", "image": "nginx", "ports": ports, **(container or {})}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def deployment(template=None, **spec):
    template = template or pod()
    metadata = {field: template["metadata"][field] for field in ["labels", "annotations"]}
    template = {"metadata": metadata, "spec": template["spec"]}
    spec = {"selector": {"matchLabels": metadata["labels"]}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def endpoint_slice(port, address="127.0.0.1", labels=None, **endpoint):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "web-1", "labels": {"kubernetes.io/service-name": "web"} if labels is None else labels},
        "addressType": "IPv6" if ":" in address else "IPv4",
        "ports": [port],
        "endpoints": [{"addresses": [address], **endpoint}],
    }


def endpoints(port):
    subsets = [{"addresses": [{"ip": "127.0.0.1"}], "ports": [port]}]
    return {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "web"}, "subsets": subsets}


def bare(kind, name):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
