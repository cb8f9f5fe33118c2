// The widget operator's webhooks on controller-runtime and cert-controller: the stack that evenkeel
// is tested against, and that users move from.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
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

var (
	namespace = flag.String("namespace", "", "the namespace of the Service and the Secret")
	rotated   = flag.String("secret", "", "the Secret that cert-controller fills; with none, it does not run")
	caSecret  = flag.String("ca-secret", "", "keep a CA in this Secret, and the certificate in memory")
	jobSecret = flag.String("job", "", "put a certificate into this Secret, and exit")
	certDir   = flag.String("cert-dir", "/tmp/k8s-webhook-server/serving-certs", "where the certificate is mounted")
	certName  = flag.String("cert-name", "tls.crt", "the certificate's file")
	keyName   = flag.String("key-name", "tls.key", "the key's file")
	clientCA  = flag.String("client-ca-name", "", "the file with the CA that every caller needs a certificate from")
	quitOn    = flag.String("quit-on", "", "an address on which a GET ends the process, for a preStop hook")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	var err error
	if *jobSecret != "" {
		err = runJob(secretCalled(*jobSecret))
	} else {
		err = serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func secretCalled(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: *namespace, Name: name}
}

func hostIn(namespace string) string {
	return fmt.Sprintf("%s.%s.svc", name, namespace)
}

func serve() error {
	scheme := runtime.NewScheme()
	if err := clientscheme.AddToScheme(scheme); err != nil {
		return err
	}
	addWidgets(scheme)
	host := os.Getenv("POD_IP")
	options := webhook.Options{Host: host, CertDir: *certDir, CertName: *certName, KeyName: *keyName, ClientCAName: *clientCA}
	if *caSecret != "" {
		certify, err := certifyInMemory(secretCalled(*caSecret))
		if err != nil {
			return err
		}
		options.TLSOpts = append(options.TLSOpts, certify)
	}
	server := webhook.NewServer(options)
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
	if *rotated == "" {
		close(certified)
	} else if err := addRotator(manager, secretCalled(*rotated), certified); err != nil {
		return err
	}
	if err := manager.AddReadyzCheck("webhook", server.StartedChecker()); err != nil {
		return err
	}
	// The server cannot start without its files, so the webhooks are added once those exist.
	stopped := make(chan error, 3)
	go func() {
		<-certified
		widgets := ctrl.NewWebhookManagedBy(manager, &widget{}).WithDefaulter(rules{}).WithValidator(rules{})
		pods := ctrl.NewWebhookManagedBy(manager, &corev1.Pod{}).WithDefaulter(podRules{}).WithValidator(podRules{})
		addPartial(server)
		if err := errors.Join(widgets.Complete(), pods.Complete()); err != nil {
			stopped <- err
		}
	}()
	if *quitOn != "" {
		go func() { stopped <- http.ListenAndServe(*quitOn, http.HandlerFunc(quit)) }()
	}
	go func() { stopped <- manager.Start(ctrl.SetupSignalHandler()) }()
	return <-stopped
}

func quit(_ http.ResponseWriter, request *http.Request) {
	fmt.Println("asked to quit at", request.URL)
	os.Exit(0)
}

func addRotator(manager ctrl.Manager, secret types.NamespacedName, certified chan struct{}) error {
	return rotator.AddRotator(manager, &rotator.CertRotator{
		SecretKey:      secret,
		CertDir:        *certDir,
		CAName:         name + "-ca",
		CAOrganization: name,
		DNSName:        hostIn(secret.Namespace),
		IsReady:        certified,
		Webhooks: []rotator.WebhookInfo{
			{Name: name, Type: rotator.Mutating},
			{Name: name, Type: rotator.Validating},
			{Name: "widgets.example.com", Type: rotator.CRDConversion},
		},
	})
}
