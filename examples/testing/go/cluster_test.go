package keys

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	ctrl.SetLogger(zap.New(zap.ConsoleEncoder()))
}

// A cluster belongs to one test. Its client has no cache, so it sees what is really there. This is all ordinary
// envtest, except for settle and inject.
type cluster struct {
	client.Client
	t      *testing.T
	config *rest.Config
	routes rest.Interface
}

func start(t *testing.T) *cluster {
	environment := &envtest.Environment{}
	config, err := environment.Start()
	must(t, err)
	t.Cleanup(func() { must(t, environment.Stop()) })

	direct, err := client.New(config, client.Options{})
	must(t, err)
	return &cluster{direct, t, config, discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()}
}

// settle returns once kicksled's own controllers have acted on every write so far. It does not wait for ours.
func (c *cluster) settle() {
	c.t.Helper()
	must(c.t, c.routes.Get().AbsPath("/kicksled/v1/settle").Do(c.t.Context()).Error())
}

func (c *cluster) inject(fault string) {
	c.t.Helper()
	request := c.routes.Post().AbsPath("/kicksled/v1/faults").SetHeader("Content-Type", "application/json")
	must(c.t, request.Body([]byte(fault)).Do(c.t.Context()).Error())
}

type controller func(context.Context, client.Client, *corev1.ServiceAccount) error

// run runs a controller until the test ends, as the client "keys". What it returns waits for one more reconcile.
func (c *cluster) run(controller controller) (reconciled func()) {
	t, identity := c.t, rest.CopyConfig(c.config)
	identity.UserAgent = "keys"
	manager, err := ctrl.NewManager(identity, ctrl.Options{
		Metrics:    metrics.Options{BindAddress: "0"},                   // off
		Controller: config.Controller{SkipNameValidation: ptr.To(true)}, // each test has one of the same name
	})
	must(t, err)

	outcomes := make(chan error, 100)
	reconciler := reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		account := &corev1.ServiceAccount{}
		if err := manager.GetClient().Get(ctx, request.NamespacedName, account); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		err := controller(ctx, manager.GetClient(), account)
		outcomes <- err
		return ctrl.Result{}, err
	})
	must(t, ctrl.NewControllerManagedBy(manager).For(&corev1.ServiceAccount{}).Owns(&corev1.Secret{}).Complete(reconciler))

	stopped := make(chan error)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })

	return func() {
		t.Helper()
		select {
		case err := <-outcomes:
			must(t, err)
		case <-time.After(30 * time.Second):
			t.Fatal("the controller did not reconcile")
		}
	}
}

func (c *cluster) expectKeys(want int) {
	c.t.Helper()
	keys := &corev1.SecretList{}
	must(c.t, c.List(c.t.Context(), keys, client.HasLabels{accountLabel}))
	if got := len(keys.Items); got != want {
		c.t.Fatalf("there are %d keys, want %d", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
