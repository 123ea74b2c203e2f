"""The official Python client, which checks each answer against its own models."""

from kubernetes import client, config, dynamic, watch

from cluster import TIMEOUT, ClusterTest


class Python(ClusterTest):
    def setUp(self):
        super().setUp()
        self.api = self.enterContext(config.new_client_from_config())
        self.core = client.CoreV1Api(self.api)

    def test_the_version_and_the_node_fit_their_models(self):
        self.assertEqual(client.VersionApi(self.api).get_code().minor, "34")
        self.assertEqual([node.metadata.name for node in self.core.list_node().items], ["kicksled", "kicksled-2"])

    def test_an_object_is_created_patched_and_deleted(self):
        body = client.V1ConfigMap(metadata=client.V1ObjectMeta(name="settings"), data={"a": "1"})
        created = self.core.create_namespaced_config_map(self.namespace, body)
        patched = self.core.patch_namespaced_config_map("settings", self.namespace, {"data": {"b": "2"}})
        self.assertEqual(patched.data, {"a": "1", "b": "2"})

        with self.assertRaises(client.ApiException) as stale:
            self.core.replace_namespaced_config_map("settings", self.namespace, created)
        self.assertEqual(stale.exception.status, 409)
        self.assertEqual(self.core.delete_namespaced_config_map("settings", self.namespace).status, "Success")

    def test_a_watch_follows_a_pod_until_it_runs(self):
        empty = self.core.list_namespaced_pod(self.namespace)
        self.assertEqual(empty.items, [])
        spec = client.V1PodSpec(containers=[client.V1Container(name="web", image="web")])
        self.core.create_namespaced_pod(self.namespace, client.V1Pod(metadata={"name": "web"}, spec=spec))

        since = {"resource_version": empty.metadata.resource_version, "timeout_seconds": TIMEOUT}
        events = watch.Watch().stream(self.core.list_namespaced_pod, self.namespace, **since)
        self.addCleanup(events.close)
        self.assertEqual(next(events)["type"], "ADDED")
        running = next(event["object"] for event in events if event["object"].status.phase == "Running")
        self.assertEqual([status.name for status in running.status.container_statuses], ["web"])

    def test_the_dynamic_client_discovers_a_kind_and_applies_it(self):
        cluster = dynamic.DynamicClient(self.api, cache_file=str(self.folder / "discovery.json"))
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lock"}}
        leases = cluster.resources.get(api_version=lease["apiVersion"], kind="Lease")

        body = lease | {"spec": {"holderIdentity": "me"}}
        applied = leases.server_side_apply(body=body, namespace=self.namespace, field_manager="test")
        self.assertEqual([entry.manager for entry in applied.metadata.managedFields], ["test"])
