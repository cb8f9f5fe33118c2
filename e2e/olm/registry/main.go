// Serves bundles to OLM from their folders, as one channel of one package, with no image registry.
//
//	registry ADDRESS PACKAGE FOLDER...
//
// The last folder is the head of the channel.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/operator-registry/pkg/api"
	"google.golang.org/grpc"
)

const channel = "stable"

type catalog struct {
	api.UnimplementedRegistryServer
	bundles []*api.Bundle
}

func (c *catalog) ListBundles(_ *api.ListBundlesRequest, stream api.Registry_ListBundlesServer) error {
	for _, bundle := range c.bundles {
		if err := stream.Send(bundle); err != nil {
			return err
		}
	}
	return nil
}

func (c *catalog) GetPackage(_ context.Context, request *api.GetPackageRequest) (*api.Package, error) {
	head := &api.Channel{Name: channel, CsvName: c.bundles[len(c.bundles)-1].CsvName}
	return &api.Package{Name: request.Name, Channels: []*api.Channel{head}, DefaultChannelName: channel}, nil
}

func load(name, folder string) (*api.Bundle, error) {
	read, err := manifests.GetBundleFromDir(folder)
	if err != nil {
		return nil, err
	}
	version := read.CSV.Spec.Version.String()
	bundle := &api.Bundle{
		CsvName:     read.CSV.Name,
		PackageName: name,
		ChannelName: channel,
		Version:     version,
		Replaces:    read.CSV.Spec.Replaces,
		Properties: []*api.Property{
			{Type: "olm.package", Value: fmt.Sprintf(`{"packageName":%q,"version":%q}`, name, version)},
		},
	}
	for _, object := range read.Objects {
		text, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if object.GetKind() == "ClusterServiceVersion" {
			bundle.CsvJson = string(text)
		}
		bundle.Object = append(bundle.Object, string(text))
	}
	return bundle, nil
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: registry ADDRESS PACKAGE FOLDER...")
	}
	served := &catalog{}
	for _, folder := range os.Args[3:] {
		bundle, err := load(os.Args[2], folder)
		if err != nil {
			log.Fatalf("cannot read %s: %v", folder, err)
		}
		served.bundles = append(served.bundles, bundle)
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	api.RegisterRegistryServer(server, served)
	log.Fatal(server.Serve(listener))
}
