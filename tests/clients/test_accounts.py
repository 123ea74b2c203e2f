"""Process Pods and kubectl, each with the rights of a ServiceAccount."""

import base64
import json

from cluster import TIMEOUT, OwnClusterTest
from manifests import bare, pod, service


def process(script, name="web-a", container=None, **spec):
    container = {"command": ["sh", "-c", script], **(container or {})}
    return pod(name, container=container, runtimeClassName="process", terminationGracePeriodSeconds=0, **spec)


class Accounts(OwnClusterTest):
    namespace = "shop"

    def setUp(self):
        super().setUp()
        self.up("--allow-processes shop")
        self.apply(bare("Namespace", "shop"))
        self.kubectl("create serviceaccount clerk")

    def output_of(self, script, **spec):
        self.apply(process(script, namespace="shop", restartPolicy="Never", **spec))
        self.kubectl(f"wait pod/web-a --for=jsonpath={{.status.phase}}=Succeeded --timeout={TIMEOUT}s")
        return self.kubectl("logs web-a")

    def test_a_pods_kubectl_is_its_own_account_in_its_own_namespace_until_the_pod_has_gone(self):
        self.kubectl("create rolebinding clerk --clusterrole view --serviceaccount shop:clerk")
        script = f"kubectl get pods -o name; kubectl get secrets; kicksled log; cp $KUBECONFIG {self.folder}/copy"

        lines = self.output_of(script, serviceAccountName="clerk").splitlines()

        self.assertEqual(lines[0], "pod/web-a")
        self.assertIn('"system:serviceaccount:shop:clerk" cannot list resource "secrets"', lines[1])
        self.assertIn("needs the role cluster-admin", lines[2])
        self.command("kubectl --kubeconfig copy get pods")
        self.kubectl("delete pod web-a")
        self.assertIn("Unauthorized", self.command("kubectl --kubeconfig copy get --raw /api", code=1))

    def test_a_swapped_program_is_its_pods_account_too(self):
        self.apply(pod(namespace="shop", serviceAccountName="clerk"), service(namespace="shop"))
        self.command("kicksled settle")
        told = self.command("kicksled swap -n shop svc/web -- kubectl auth whoami")
        self.assertIn("system:serviceaccount:shop:clerk", told)

    def test_a_running_pod_is_given_a_new_token_when_its_account_is_created_anew(self):
        self.apply(process("sleep 600", namespace="shop", serviceAccountName="clerk"))
        self.kubectl(f"wait pod/web-a --for=condition=Ready --timeout={TIMEOUT}s")
        self.kubectl(f"exec web-a -- sh -c 'cp $KUBECONFIG {self.folder}/early'")
        self.kubectl("delete serviceaccount clerk")
        self.command("kubectl --kubeconfig early get --raw /api", code=1)

        self.kubectl("create serviceaccount clerk")

        # No barrier covers a Pod's files.
        self.command("sh -c 'until kubectl --kubeconfig early get --raw /api; do :; done'")

    def test_a_users_role_is_exported_though_it_is_labelled_as_a_default_one(self):
        self.command("kubectl create clusterrole system:coredns --verb list --resource services")
        self.command("kubectl label clusterrole system:coredns kubernetes.io/bootstrapping=rbac-defaults")
        exported = self.command("kicksled export")
        self.assertEqual((exported.count("kind: ClusterRole"), exported.count("system:coredns")), (1, 1))

    def test_a_pod_that_asks_for_no_token_has_no_credentials(self):
        told = self.output_of("echo ${KUBECONFIG-none}; ls -A", automountServiceAccountToken=False)
        self.assertEqual(told, "none\n")

    def test_a_projected_token_has_the_audience_and_the_life_that_it_asks_for(self):
        source = {"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 600}}
        volumes = [{"name": "vault", "projected": {"sources": [source]}}]
        mounts = {"volumeMounts": [{"name": "vault", "mountPath": "/vault"}]}

        token = self.output_of("cat vault/token", volumes=volumes, container=mounts)

        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        self.assertEqual((claims["aud"], claims["exp"] - claims["iat"]), (["vault"], 600))
        review = {"spec": {"token": token, "audiences": ["vault"]}}
        answer = self.command("kubectl create --raw /apis/authentication.k8s.io/v1/tokenreviews -f -", stdin=review)
        self.assertEqual(json.loads(answer)["status"]["user"]["username"], "system:serviceaccount:shop:default")

    def test_exec_needs_the_right_that_upstreams_manuals_name(self):
        self.apply(process("sleep 600", namespace="shop"))
        self.kubectl(f"wait pod/web-a --for=condition=Ready --timeout={TIMEOUT}s")
        self.kubectl("create rolebinding view --clusterrole view --serviceaccount shop:clerk")
        line = f"--token {self.kubectl('create token clerk').strip()} exec web-a -- echo in"
        self.assertIn('cannot create resource "pods/exec"', self.kubectl(line, code=1))

        self.kubectl("create role exec --verb create --resource pods/exec")
        self.kubectl("create rolebinding exec --role exec --serviceaccount shop:clerk")

        self.assertEqual(self.kubectl(line), "in\n")
        self.assertIn("pods/exec", self.kubectl("auth can-i --list --as system:serviceaccount:shop:clerk"))
