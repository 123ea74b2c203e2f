// Package keys gives each ServiceAccount one Secret, which holds a random key. It has two controllers for that: one
// with a common bug, and one without.
package keys

import (
	"context"
	"crypto/rand"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const accountLabel = "example.com/account"

// Buggy makes a key whenever it sees none. But a manager's client reads from a cache, which learns even of the
// controller's own writes only through a watch. If the account changes while that watch lags, it gets a second key.
func Buggy(ctx context.Context, c client.Client, account *corev1.ServiceAccount) error {
	keys := &corev1.SecretList{}
	err := c.List(ctx, keys, client.InNamespace(account.Namespace), client.MatchingLabels{accountLabel: account.Name})
	if err != nil || len(keys.Items) > 0 {
		return err
	}
	key := keyFor(account)
	key.GenerateName = account.Name + "-key-"
	return c.Create(ctx, key)
}

// Fixed reads the same stale cache. But the key's name follows from the account's, so the API server, which is never
// behind, refuses a second one.
func Fixed(ctx context.Context, c client.Client, account *corev1.ServiceAccount) error {
	key := keyFor(account)
	key.Name = account.Name + "-key"
	if err := c.Get(ctx, client.ObjectKeyFromObject(key), &corev1.Secret{}); !errors.IsNotFound(err) {
		return err
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, key))
}

func keyFor(account *corev1.ServiceAccount) *corev1.Secret {
	owner := metav1.NewControllerRef(account, corev1.SchemeGroupVersion.WithKind("ServiceAccount"))
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       account.Namespace,
			Labels:          map[string]string{accountLabel: account.Name},
			OwnerReferences: []metav1.OwnerReference{*owner},
		},
		StringData: map[string]string{"key": rand.Text()},
	}
}
