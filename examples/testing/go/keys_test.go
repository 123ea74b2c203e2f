package keys

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This test pins the bug down. Without the fault, the cache is rarely far enough behind to show it.
func TestTheBuggyControllerMakesASecondKeyWhileItsCacheIsStale(t *testing.T) {
	cluster := start(t)

	changeAnAccountWhileTheCacheIsStale(cluster, Buggy)

	cluster.expectKeys(2)
}

func TestTheFixedControllerMakesOneKeyWhileItsCacheIsStale(t *testing.T) {
	cluster := start(t)

	changeAnAccountWhileTheCacheIsStale(cluster, Fixed)

	cluster.expectKeys(1)
}

func changeAnAccountWhileTheCacheIsStale(cluster *cluster, controller controller) {
	t := cluster.t
	reconciled := cluster.run(controller)
	// From now on, the controller hears nothing about Secrets. It still hears about accounts.
	cluster.inject(`{"effect": "delay-watch", "client": "keys", "kind": "secrets"}`)

	account := robot()
	must(t, cluster.Create(t.Context(), account))
	reconciled()

	account.Labels = map[string]string{"team": "blue"}
	must(t, cluster.Update(t.Context(), account))
	reconciled()
}

// Upstream's envtest has no garbage collector, so there a test can only look at the owner reference.
func TestAKeyIsDeletedWithItsAccount(t *testing.T) {
	t.Setenv("KICKSLED_CONTROLLERS", "garbagecollector,namespace")
	cluster := start(t)
	account := robot()
	must(t, cluster.Create(t.Context(), account))
	must(t, Fixed(t.Context(), cluster, account))
	cluster.expectKeys(1)

	must(t, cluster.Delete(t.Context(), account))
	cluster.settle()

	cluster.expectKeys(0)
}

func robot() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "robot"}}
}
