package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// The webhooks do only what a schema cannot. Their reader asks the API server, not a cache: a cache would need the
// right to list and watch ConfigMaps.
type hooks struct{ client.Reader }

// Default derives one field from others, where a schema's default is a constant.
func (hooks) Default(_ context.Context, object runtime.Object) error {
	// Under generateName there is no name yet, and the schema will ask for a host.
	if site := object.(*Website); site.Spec.Host == "" && site.Name != "" {
		site.Spec.Host = fmt.Sprintf("%s.%s.example.com", site.Name, site.Namespace)
	}
	return nil
}

// ValidateCreate looks at another object, where a CEL rule sees only its own. It catches mistakes, and is no lock:
// two Websites that are created at the same moment can both pass.
func (h hooks) ValidateCreate(ctx context.Context, object runtime.Object) (admission.Warnings, error) {
	site, hosts := object.(*Website), &corev1.ConfigMap{}
	if err := h.Get(ctx, directory, hosts); err != nil {
		return nil, err
	}
	for holder, host := range hosts.Data {
		if host == site.Spec.Host && holder != entry(site) {
			return nil, fmt.Errorf("the host %s is taken by %s", host, holder)
		}
	}
	return nil, nil
}

// A host cannot change, so manifests/webhooks.yaml asks only about creation. The interface needs these all the same.

func (hooks) ValidateUpdate(context.Context, runtime.Object, runtime.Object) (admission.Warnings, error) {
	return nil, nil
}

func (hooks) ValidateDelete(context.Context, runtime.Object) (admission.Warnings, error) {
	return nil, nil
}
