// Runs the Operator Framework's default validators on a bundle's folder, and fails on any error.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: validate FOLDER")
	}
	bundle, err := manifests.GetBundleFromDir(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	status := 0
	for _, result := range validation.DefaultBundleValidators.Validate(bundle.ObjectsToValidate()...) {
		for _, problem := range append(result.Errors, result.Warnings...) {
			fmt.Println(problem.Error())
		}
		if result.HasError() {
			status = 1
		}
	}
	os.Exit(status)
}
