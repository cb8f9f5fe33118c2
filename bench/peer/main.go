// The widget operator's webhooks on controller-runtime and cert-controller: the stack that evenkeel
// is tested against, and that users move from.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const name = "widget-operator"

func main() {
	namespace := flag.String("namespace", "", "the namespace of the Service and the Secret")
	secret := flag.String("secret", "", "the Secret that cert-controller fills; with none, it does not run")
	certDir := flag.String("cert-dir", "/tmp/k8s-webhook-server/serving-certs", "where that Secret is mounted")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(types.NamespacedName{Namespace: *namespace, Name: *secret}, *certDir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(secret types.NamespacedName, certDir string) error {
	scheme := runtime.NewScheme()
	if err := clientscheme.AddToScheme(scheme); err != nil {
		return err
	}
	addWidgets(scheme)
	host := os.Getenv("POD_IP")
	server := webhook.NewServer(webhook.Options{Host: host, CertDir: certDir})
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:                 scheme,
		WebhookServer:          server,
		HealthProbeBindAddress: net.JoinHostPort(host, "8081"),
		Metrics:                metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	certified := make(chan struct{})
	if secret.Name == "" {
		close(certified)
	} else if err := addRotator(manager, secret, certDir, certified); err != nil {
		return err
	}
	if err := manager.AddReadyzCheck("webhook", server.StartedChecker()); err != nil {
		return err
	}
	// The server cannot start without its files, so the webhooks are added once those exist.
	stopped := make(chan error, 2)
	go func() {
		<-certified
		widgets := ctrl.NewWebhookManagedBy(manager, &widget{}).WithDefaulter(rules{}).WithValidator(rules{})
		pods := ctrl.NewWebhookManagedBy(manager, &corev1.Pod{}).WithDefaulter(podRules{}).WithValidator(podRules{})
		if err := errors.Join(widgets.Complete(), pods.Complete()); err != nil {
			stopped <- err
		}
	}()
	go func() { stopped <- manager.Start(ctrl.SetupSignalHandler()) }()
	return <-stopped
}

func addRotator(manager ctrl.Manager, secret types.NamespacedName, certDir string, certified chan struct{}) error {
	return rotator.AddRotator(manager, &rotator.CertRotator{
		SecretKey:      secret,
		CertDir:        certDir,
		CAName:         name + "-ca",
		CAOrganization: name,
		DNSName:        fmt.Sprintf("%s.%s.svc", name, secret.Namespace),
		IsReady:        certified,
		Webhooks: []rotator.WebhookInfo{
			{Name: name, Type: rotator.Mutating},
			{Name: name, Type: rotator.Validating},
			{Name: "widgets.example.com", Type: rotator.CRDConversion},
		},
	})
}
