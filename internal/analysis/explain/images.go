package explain

import (
	"fmt"

	"cltap/trace"
)

// imageAxis is one dimension of a type of image: its field in cl_image_desc, the query that gives
// it for an image, and the query that gives a device's limit.
type imageAxis struct{ field, query, limit string }

var (
	width2D  = imageAxis{"image_width", "CL_IMAGE_WIDTH", "CL_DEVICE_IMAGE2D_MAX_WIDTH"}
	height2D = imageAxis{"image_height", "CL_IMAGE_HEIGHT", "CL_DEVICE_IMAGE2D_MAX_HEIGHT"}
	layers   = imageAxis{"image_array_size", "CL_IMAGE_ARRAY_SIZE", "CL_DEVICE_IMAGE_MAX_ARRAY_SIZE"}

	imageAxes = map[string][]imageAxis{
		"CL_MEM_OBJECT_IMAGE1D":        {width2D},
		"CL_MEM_OBJECT_IMAGE1D_BUFFER": {{"image_width", "CL_IMAGE_WIDTH", "CL_DEVICE_IMAGE_MAX_BUFFER_SIZE"}},
		"CL_MEM_OBJECT_IMAGE1D_ARRAY":  {width2D, layers},
		"CL_MEM_OBJECT_IMAGE2D":        {width2D, height2D},
		"CL_MEM_OBJECT_IMAGE2D_ARRAY":  {width2D, height2D, layers},
		"CL_MEM_OBJECT_IMAGE3D": {
			{"image_width", "CL_IMAGE_WIDTH", "CL_DEVICE_IMAGE3D_MAX_WIDTH"},
			{"image_height", "CL_IMAGE_HEIGHT", "CL_DEVICE_IMAGE3D_MAX_HEIGHT"},
			{"image_depth", "CL_IMAGE_DEPTH", "CL_DEVICE_IMAGE3D_MAX_DEPTH"},
		},
	}
)

func explainImageSize(f failure) string {
	description := f.findArgument("image_desc")
	imageType, field := description.Field("image_type").String(), description.Field
	// The functions of OpenCL 1.1 take the same fields as parameters.
	if old, ok := map[string]string{"clCreateImage2D": "CL_MEM_OBJECT_IMAGE2D", "clCreateImage3D": "CL_MEM_OBJECT_IMAGE3D"}[f.Function.Name]; ok {
		imageType, field = old, f.Arg
	}
	for _, axis := range imageAxes[imageType] {
		size := field(axis.field).Uint()
		if size == 0 {
			return axis.field + " is 0"
		}
		if limit, known := f.findDeviceLimit(axis.limit); known && size > limit {
			return fmt.Sprintf("%s %d is over the device's limit of %d", axis.field, size, limit)
		}
	}
	return ""
}

var imageAccesses = map[string][]access{
	"clEnqueueReadImage":         {{"reading", "from", "image", "origin"}},
	"clEnqueueWriteImage":        {{"writing", "to", "image", "origin"}},
	"clEnqueueFillImage":         {{"filling", "of", "image", "origin"}},
	"clEnqueueMapImage":          {{"mapping", "of", "image", "origin"}},
	"clEnqueueCopyImage":         {{"copying", "from", "src_image", "src_origin"}, {"copying", "to", "dst_image", "dst_origin"}},
	"clEnqueueCopyImageToBuffer": {{"copying", "from", "src_image", "src_origin"}},
	"clEnqueueCopyBufferToImage": {{"copying", "to", "dst_image", "dst_origin"}},
}

func explainImageRange(f failure) string {
	region := f.findArgument("region").Uints(nil)
	for _, a := range imageAccesses[f.Function.Name] {
		image, origin := f.findObject(a.object), f.findArgument(a.place).Uints(nil)
		axes := imageAxes[f.Fact(image, "CL_MEM_TYPE").String()]
		if len(region) != 3 || len(origin) != 3 || axes == nil {
			return ""
		}
		if multiplySizes(region...) == 0 {
			return describeEmptyRegion(region)
		}
		size := []uint64{1, 1, 1}
		for i, axis := range axes {
			var known bool
			if size[i], known = f.findNumber(image, axis.query); !known {
				return ""
			}
		}
		for i := range size {
			if isOutOfBounds(origin[i], region[i], size[i]) {
				n := max(len(axes), i+1)
				return fmt.Sprintf("%s %s pixels at %s %s an image of %s", a.verb, Extent(region[:n]), f.findArgument(a.place), a.preposition, Extent(size[:len(axes)]))
			}
		}
	}
	return ""
}

func formatPixelFormat(format trace.Value) string {
	return fmt.Sprintf("%s with %s", format.Field("image_channel_order"), format.Field("image_channel_data_type"))
}

func explainUnsupportedFormat(f failure) string {
	if format := f.findArgument("image_format"); format.Form() == trace.Record {
		return "no device of the context supports such an image in the format " + formatPixelFormat(format)
	}
	return ""
}

func explainInvalidFormat(f failure) string {
	switch format := f.findArgument("image_format"); format.Form() {
	case trace.Null:
		return "image_format is NULL"
	case trace.Record:
		return "the driver does not take " + formatPixelFormat(format) + " as the format of this image"
	}
	return ""
}

func explainFormatMismatch(f failure) string {
	source, target := f.findObject("src_image"), f.findObject("dst_image")
	from, to := f.Fact(source, "CL_IMAGE_FORMAT"), f.Fact(target, "CL_IMAGE_FORMAT")
	if from.Form() == trace.Record && to.Form() == trace.Record && formatPixelFormat(from) != formatPixelFormat(to) {
		return fmt.Sprintf("%s is %s, but %s is %s", formatName(source), formatPixelFormat(from), formatName(target), formatPixelFormat(to))
	}
	return ""
}
