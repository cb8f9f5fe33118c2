package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// rules does what the widget operator's own handlers do.
type rules struct{}

func (rules) Default(_ context.Context, w *widget) error {
	if w.Spec.Color == "" {
		w.Spec.Color = "blue"
	}
	return nil
}

func (rules) ValidateCreate(_ context.Context, w *widget) (admission.Warnings, error) {
	if w.Spec.Replicas > 10 {
		return nil, errors.New("spec.replicas: must be at most 10")
	}
	return nil, nil
}

func (r rules) ValidateUpdate(ctx context.Context, _, w *widget) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, w)
}

func (rules) ValidateDelete(context.Context, *widget) (admission.Warnings, error) {
	return nil, nil
}
