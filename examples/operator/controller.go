package main

import (
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applyapps "k8s.io/client-go/applyconfigurations/apps/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const finalizer = "example.com/directory"

// The directory is one ConfigMap for the whole cluster, with an entry "NAMESPACE.NAME: HOST" for each Website.
var directory = client.ObjectKey{Namespace: "websites", Name: "directory"}

func entry(site *Website) string {
	return site.Namespace + "." + site.Name
}

type controller struct{ client.Client }

// Reconcile is told which Website to look at, but not what happened to it. So each step is safe to repeat, and after
// an error it is simply called again.
func (c controller) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Website{}
	if err := c.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	act := c.setUp
	if site.DeletionTimestamp != nil {
		act = c.tearDown
	}
	// A conflict is no failure: a newer version of the Website is on its way to the cache, and will be reconciled.
	if err := act(ctx, site); !errors.IsConflict(err) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, nil
}

func (c controller) setUp(ctx context.Context, site *Website) error {
	// The finalizer comes first, so that no entry can outlive its Website.
	if controllerutil.AddFinalizer(site, finalizer) {
		if err := c.Update(ctx, site); err != nil {
			return err
		}
	}
	if err := c.setEntry(ctx, site, &site.Spec.Host); err != nil {
		return err
	}
	// Apply creates the Deployment, or takes back what somebody else has changed in it.
	if err := c.Apply(ctx, deploymentFor(site), client.FieldOwner("website-operator"), client.ForceOwnership); err != nil {
		return err
	}
	// The cache may not have the Deployment yet. Its arrival will bring us back here.
	deployment := &appsv1.Deployment{}
	if err := c.Get(ctx, client.ObjectKeyFromObject(site), deployment); err != nil {
		return client.IgnoreNotFound(err)
	}
	report(site, deployment)
	return c.Status().Update(ctx, site)
}

// The garbage collector deletes the Deployment, which names its owner. It knows nothing of the entry: that is why
// there is a finalizer.
func (c controller) tearDown(ctx context.Context, site *Website) error {
	if !controllerutil.RemoveFinalizer(site, finalizer) {
		return nil
	}
	if err := c.setEntry(ctx, site, nil); client.IgnoreNotFound(err) != nil {
		return err
	}
	return client.IgnoreNotFound(c.Update(ctx, site))
}

// A merge patch touches only this Website's entry, and a nil host removes it.
func (c controller) setEntry(ctx context.Context, site *Website, host *string) error {
	patch, err := json.Marshal(map[string]any{"data": map[string]any{entry(site): host}})
	if err != nil {
		return err
	}
	target := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: directory.Namespace, Name: directory.Name}}
	return c.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
}

func deploymentFor(site *Website) *applyapps.DeploymentApplyConfiguration {
	labels := map[string]string{"example.com/website": site.Name}
	owner := applymeta.OwnerReference().
		WithAPIVersion(version.String()).WithKind("Website").WithName(site.Name).WithUID(site.UID).WithController(true)
	container := applycore.Container().WithName("web").WithImage(site.Spec.Image)
	pod := applycore.PodTemplateSpec().WithLabels(labels).WithSpec(applycore.PodSpec().WithContainers(container))
	return applyapps.Deployment(site.Name, site.Namespace).
		WithOwnerReferences(owner).
		WithSpec(applyapps.DeploymentSpec().
			WithReplicas(site.Spec.Replicas).
			WithSelector(applymeta.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(pod))
}

// A Website is Ready once all its Pods run its image, and are ready. The cache may be behind what was just applied,
// and the Deployment's status behind its spec.
func report(site *Website, deployment *appsv1.Deployment) {
	status, wanted := deployment.Status, site.Spec.Replicas
	current := deployment.Spec.Template.Spec.Containers[0].Image == site.Spec.Image &&
		status.ObservedGeneration == deployment.Generation

	ready := metav1.Condition{Type: "Ready", Status: "False", Reason: "RollingOut", ObservedGeneration: site.Generation}
	if current && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		ready.Status, ready.Reason = "True", "RolledOut"
	}
	meta.SetStatusCondition(&site.Status.Conditions, ready)
	site.Status.ReadyReplicas = status.ReadyReplicas
}
