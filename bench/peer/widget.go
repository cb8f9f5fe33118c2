package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

// Where a v1alpha1 Widget keeps the color that it has no field for.
const colorAnnotation = "example.com/color"

type widgetStatus struct {
	Summary string `json:"summary,omitempty"`
}

// widget is example.com/v1, the hub.
type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas uint32 `json:"replicas"`
		Color    string `json:"color,omitempty"`
	} `json:"spec"`
	Status widgetStatus `json:"status,omitzero"`
}

// alphaWidget is example.com/v1alpha1.
type alphaWidget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size uint32 `json:"size"`
	} `json:"spec"`
	Status widgetStatus `json:"status,omitzero"`
}

func addWidgets(scheme *runtime.Scheme) {
	kind := func(version string) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: "example.com", Version: version, Kind: "Widget"}
	}
	scheme.AddKnownTypeWithName(kind("v1"), &widget{})
	scheme.AddKnownTypeWithName(kind("v1alpha1"), &alphaWidget{})
}

func (w *widget) Hub() {}

func (w *widget) DeepCopyObject() runtime.Object {
	clone := *w
	w.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func (a *alphaWidget) DeepCopyObject() runtime.Object {
	clone := *a
	a.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func (a *alphaWidget) ConvertTo(hub conversion.Hub) error {
	w := hub.(*widget)
	w.ObjectMeta, w.Status = a.ObjectMeta, a.Status
	w.Spec.Replicas, w.Spec.Color = a.Spec.Size, a.Annotations[colorAnnotation]
	delete(w.Annotations, colorAnnotation)
	return nil
}

func (a *alphaWidget) ConvertFrom(hub conversion.Hub) error {
	w := hub.(*widget)
	a.ObjectMeta, a.Status, a.Spec.Size = w.ObjectMeta, w.Status, w.Spec.Replicas
	if w.Spec.Color != "" {
		metav1.SetMetaDataAnnotation(&a.ObjectMeta, colorAnnotation, w.Spec.Color)
	}
	return nil
}
