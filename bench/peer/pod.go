package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// podRules does what the benchmark's Rust handlers do.
type podRules struct{}

func (podRules) Default(_ context.Context, pod *corev1.Pod) error {
	if pod.Labels["checked"] == "true" {
		return nil
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "checked", "true")
	for index := range pod.Spec.Containers {
		container := &pod.Spec.Containers[index]
		container.Env = append(container.Env, corev1.EnvVar{Name: "CLUSTER", Value: "bench"})
	}
	return nil
}

func (podRules) ValidateCreate(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	for _, container := range pod.Spec.Containers {
		if strings.HasSuffix(container.Image, ":latest") {
			return nil, fmt.Errorf("%s must pin its image", container.Name)
		}
	}
	return nil, nil
}

func (r podRules) ValidateUpdate(ctx context.Context, old, pod *corev1.Pod) (admission.Warnings, error) {
	if old.Labels["app"] != pod.Labels["app"] {
		return nil, errors.New("a pod cannot change its app")
	}
	return r.ValidateCreate(ctx, pod)
}

func (podRules) ValidateDelete(context.Context, *corev1.Pod) (admission.Warnings, error) {
	return nil, nil
}
