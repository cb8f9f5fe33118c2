package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
)

// pair is a certificate and its key, in PEM.
type pair struct{ cert, key []byte }

// runJob stores a certificate as the Jobs of many charts do: under short names, and with no CA key.
func runJob(secret types.NamespacedName) error {
	ca, err := newCA()
	if err != nil {
		return err
	}
	leaf, err := newLeaf(ca, secret.Namespace)
	if err != nil {
		return err
	}
	_, err = storeOnce(secret, map[string][]byte{"ca": ca.cert, "cert": leaf.cert, "key": leaf.key})
	return err
}

// certifyInMemory keeps only a CA in the Secret, and signs a leaf that never leaves this process.
func certifyInMemory(secret types.NamespacedName) (func(*tls.Config), error) {
	ca, err := newCA()
	if err != nil {
		return nil, err
	}
	stored, err := storeOnce(secret, map[string][]byte{"ca.crt": ca.cert, "tls.crt": ca.cert, "tls.key": ca.key})
	if err != nil {
		return nil, err
	}
	leaf, err := newLeaf(pair{stored["tls.crt"], stored["tls.key"]}, secret.Namespace)
	if err != nil {
		return nil, err
	}
	served, err := tls.X509KeyPair(leaf.cert, leaf.key)
	return func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &served, nil }
	}, err
}

// storeOnce creates the Secret unless it exists, and returns what it then holds.
func storeOnce(secret types.NamespacedName, data map[string][]byte) (map[string][]byte, error) {
	secrets := kubernetes.NewForConfigOrDie(ctrl.GetConfigOrDie()).CoreV1().Secrets(secret.Namespace)
	wanted := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret.Name}, Data: data}
	stored, err := secrets.Create(context.Background(), wanted, metav1.CreateOptions{})
	if errors.IsAlreadyExists(err) {
		stored, err = secrets.Get(context.Background(), secret.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	return stored.Data, nil
}

func newCA() (pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name + "-ca"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
}

func newLeaf(ca pair, namespace string) (pair, error) {
	signer, err := tls.X509KeyPair(ca.cert, ca.key)
	if err != nil {
		return pair{}, err
	}
	return sign(&x509.Certificate{DNSNames: []string{hostIn(namespace)}}, &signer)
}

// sign gives the certificate a new key. With no signer, it is signed with that key.
func sign(template *x509.Certificate, signer *tls.Certificate) (pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	if err != nil {
		return pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return pair{}, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return pair{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}),
	}, err
}
