// An operator for Websites. It runs a Deployment for each, and keeps a directory of the hosts that are taken.
//
// website.go has the kind, controller.go acts on it, and webhook.go has its say before one is stored.
package main

import (
	"log"
	"net"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	ctrl.SetLogger(zap.New(zap.ConsoleEncoder()))
	check(kinds.AddToScheme(scheme.Scheme))

	// Process Pods share the machine's network, so each listens only on its own address.
	address := os.Getenv("POD_IP")
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		WebhookServer:          webhook.NewServer(webhook.Options{Host: address, Port: 9443, CertDir: "tls"}),
		HealthProbeBindAddress: net.JoinHostPort(address, "8081"),
		Metrics:                metrics.Options{BindAddress: "0"}, // off
	})
	check(err)

	// Reconcile is called when a Website changes, or a Deployment that one owns.
	check(ctrl.NewControllerManagedBy(manager).
		For(&Website{}).
		Owns(&appsv1.Deployment{}).
		Complete(controller{manager.GetClient()}))

	hooks := hooks{manager.GetAPIReader()}
	check(ctrl.NewWebhookManagedBy(manager).
		For(&Website{}).
		WithDefaulter(hooks).
		WithValidator(hooks).
		Complete())

	// The Service leads to this Pod only once the webhooks answer.
	check(manager.AddReadyzCheck("webhooks", manager.GetWebhookServer().StartedChecker()))
	check(manager.Start(ctrl.SetupSignalHandler()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
