// Command collector is an OpenTelemetry Collector with the components that packaging/cluster/collector.yaml names.
// The otelcol-contrib distribution has the same ones, and takes many times longer to build.
package main

import (
	"errors"
	"os"

	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusremotewriteexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/processor/memorylimiterprocessor"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/service/telemetry/otelconftelemetry"
)

func createFactories() (otelcol.Factories, error) {
	receivers, receiverError := otelcol.MakeFactoryMap(otlpreceiver.NewFactory())
	processors, processorError := otelcol.MakeFactoryMap(memorylimiterprocessor.NewFactory())
	extensions, extensionError := otelcol.MakeFactoryMap(filestorage.NewFactory())
	exporters, exporterError := otelcol.MakeFactoryMap(
		otlphttpexporter.NewFactory(), prometheusremotewriteexporter.NewFactory())
	return otelcol.Factories{
		Receivers: receivers, Processors: processors, Extensions: extensions, Exporters: exporters,
		Telemetry: otelconftelemetry.NewFactory(),
	}, errors.Join(receiverError, processorError, extensionError, exporterError)
}

func main() {
	providers := []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory(), yamlprovider.NewFactory()}
	command := otelcol.NewCommand(otelcol.CollectorSettings{
		BuildInfo: component.NewDefaultBuildInfo(),
		Factories: createFactories,
		ConfigProviderSettings: otelcol.ConfigProviderSettings{
			ResolverSettings: confmap.ResolverSettings{ProviderFactories: providers},
		},
	})
	if command.Execute() != nil { // which has printed the error
		os.Exit(1)
	}
}
