package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/scheme"
)

var (
	version = schema.GroupVersion{Group: "example.com", Version: "v1"}
	kinds   = (&scheme.Builder{GroupVersion: version}).Register(&Website{}, &WebsiteList{})
)

// Website is the Go form of the schema in manifests/crd.yaml.
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   WebsiteSpec   `json:"spec"`
	Status WebsiteStatus `json:"status,omitzero"`
}

type WebsiteSpec struct {
	Image    string `json:"image,omitempty"`
	Replicas int32  `json:"replicas"`
	Host     string `json:"host,omitempty"`
}

type WebsiteStatus struct {
	ReadyReplicas int32              `json:"readyReplicas"`
	Conditions    []metav1.Condition `json:"conditions,omitempty"`
}

type WebsiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Website `json:"items"`
}

// The cache hands out copies. Larger projects have controller-gen write these two methods.

func (site *Website) DeepCopyObject() runtime.Object {
	clone := *site
	clone.ObjectMeta = *site.ObjectMeta.DeepCopy()
	clone.Status.Conditions = slices.Clone(site.Status.Conditions)
	return &clone
}

func (list *WebsiteList) DeepCopyObject() runtime.Object {
	clone := WebsiteList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for _, site := range list.Items {
		clone.Items = append(clone.Items, *site.DeepCopyObject().(*Website))
	}
	return &clone
}
