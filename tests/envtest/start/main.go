// Prints the seconds that envtest takes to start the programs in KUBEBUILDER_ASSETS, once a write has shown that they work.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func main() {
	environment := &envtest.Environment{}
	began := time.Now()
	config, err := environment.Start()
	took := time.Since(began)
	if err == nil {
		err = errors.Join(write(config), environment.Stop())
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(took.Seconds())
}

func write(config *rest.Config) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	_, err = client.CoreV1().ConfigMaps("default").Create(context.Background(), object, metav1.CreateOptions{})
	return err
}
