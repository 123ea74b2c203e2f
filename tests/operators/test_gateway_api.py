"""The Gateway API's CRDs, which lean on CEL, with the project's own good and bad examples."""

from definitions import DefinitionsTest, files, module
from manifests import bare

PROJECT = module("sigs.k8s.io/gateway-api@v1.4.0")


class GatewayApi(DefinitionsTest):
    def check(self, *channels):
        self.install(sorted(PROJECT.glob(f"config/crd/{channels[-1]}/gateway.*.yaml")))

        def examples(folder):
            return sorted(path for channel in channels for path in PROJECT.glob(f"{folder}/{channel}/**/*.yaml"))

        # The examples create the other namespaces that they use.
        for namespace in ("foo", "bar"):
            self.command("kubectl apply -f -", stdin=bare("Namespace", namespace))
        self.command(f"kubectl apply {files(examples('examples'))}")

        bad = examples("hack/invalid-examples")
        self.assertGreaterEqual(len(bad), 30)
        self.assertEqual(self.try_out(bad), (0, dict.fromkeys(bad, "Invalid")))

    def test_the_standard_channel_takes_its_good_examples_and_refuses_its_bad_ones(self):
        self.check("standard")

    def test_the_experimental_channel_does_so_for_the_examples_of_both(self):
        self.check("standard", "experimental")
