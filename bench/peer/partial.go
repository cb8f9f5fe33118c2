package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// addPartial does what podRules does, as a tuned handler would: it decodes only the fields that it
// needs, and writes its patch itself.
func addPartial(server webhook.Server) {
	server.Register("/lazily/validate--v1-pod", &admission.Webhook{Handler: admission.HandlerFunc(requirePins)})
	server.Register("/lazily/mutate--v1-pod", &admission.Webhook{Handler: admission.HandlerFunc(stamp)})
}

func requirePins(_ context.Context, request admission.Request) admission.Response {
	var pod struct {
		Spec struct {
			Containers []struct{ Name, Image string }
		}
	}
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for _, container := range pod.Spec.Containers {
		if strings.HasSuffix(container.Image, ":latest") {
			return admission.Denied(container.Name + " must pin its image")
		}
	}
	return admission.Allowed("")
}

func stamp(_ context.Context, request admission.Request) admission.Response {
	var pod struct {
		Metadata struct{ Labels *struct{} }
		Spec     struct {
			Containers []struct{ Env []struct{} }
		}
	}
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var patch []jsonpatch.Operation
	add := func(path string, value any) { patch = append(patch, jsonpatch.NewOperation("add", path, value)) }
	if pod.Metadata.Labels == nil {
		add("/metadata/labels", struct{}{})
	}
	add("/metadata/labels/checked", "true")
	for index, container := range pod.Spec.Containers {
		env := fmt.Sprintf("/spec/containers/%d/env", index)
		if container.Env == nil {
			add(env, []corev1.EnvVar{})
		}
		add(env+"/-", corev1.EnvVar{Name: "CLUSTER", Value: "bench"})
	}
	return admission.Patched("", patch...)
}
