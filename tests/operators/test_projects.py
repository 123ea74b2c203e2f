"""The CRDs of Argo Workflows, Istio and cert-manager, with their own examples. Upstream refuses the same ones."""

import json
import re

import yaml

from definitions import DefinitionsTest, module


def examples_in(proto):
    """The manifests in the comments of one of Istio's .proto files. Others are fragments, or are not YAML."""
    comments = re.sub(r"(?m)^ *// ?", "", proto.read_text())
    for block in re.findall(r"(?s)```yaml\n(apiVersion: \w+\.istio\.io/.*?)```", comments):
        try:
            yield from [found for found in yaml.safe_load_all(block) if ".istio.io/" in found["apiVersion"]]
        except yaml.YAMLError:
            continue


class Projects(DefinitionsTest):
    def test_argo_whose_definitions_are_megabytes_each(self):
        project = module("github.com/argoproj/argo-workflows/v4@v4.0.5")
        self.assertEqual(len(self.install(sorted(project.glob("manifests/base/crds/full/argoproj.io_*.yaml")))), 8)
        nameless = {project / f"examples/{name}.yaml": "Invalid" for name in ("fun-with-gifs", "k8s-jobs")}

        self.assertEqual(self.try_out(sorted(project.glob("examples/*.yaml"))), (185, nameless))

        self.kubectl(f"create -f '{project}/examples/hello-world.yaml'")
        self.assertRegex(self.kubectl("get wf"), r"NAME +STATUS +AGE +MESSAGE\nhello-world-\w{5} ")

    def test_istio_with_the_examples_in_its_reference(self):
        project = module("istio.io/api@v1.32.0")
        self.assertEqual(len(self.install([project / "kubernetes/customresourcedefinitions.gen.yaml"])), 15)
        paths = []
        for proto in sorted(project.glob("**/*.proto")):
            for i, example in enumerate(examples_in(proto)):
                example["metadata"]["namespace"] = self.namespace
                paths.append(self.folder / f"{proto.stem}-{i}.json")
                paths[-1].write_text(json.dumps(example))

        # That one spells a field as the .proto does, `prefix_rewrite`.
        self.assertEqual(self.try_out(paths), (141, {self.folder / "virtual_service-17.json": "BadRequest"}))

    def test_cert_manager_with_its_category_columns_and_selectable_fields(self):
        project = module("github.com/cert-manager/cert-manager@v1.21.3")
        self.assertEqual(len(self.install(sorted(project.glob("deploy/crds/*.yaml")))), 6)

        self.kubectl(f"apply -f '{project}/test/fixtures/cert-manager-resources.yaml'")

        table = self.kubectl("get cert-manager -o wide")
        self.assertRegex(table, r"certificate.cert-manager.io/test2 +test2 +selfsigned-issuer ")
        self.assertIn("issuer.cert-manager.io/selfsigned-issuer", table)
        for issuer, count in (("selfsigned-issuer", 2), ("other", 0)):
            names = self.kubectl(f"get certificates --field-selector spec.issuerRef.name={issuer} -o name")
            self.assertEqual(len(names.split()), count)
