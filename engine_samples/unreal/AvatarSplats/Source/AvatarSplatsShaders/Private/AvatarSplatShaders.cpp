#include "AvatarSplatShaders.h"

#include "Interfaces/IPluginManager.h"
#include "Modules/ModuleManager.h"
#include "ShaderCore.h"

IMPLEMENT_GLOBAL_SHADER(FSplatProjectCS, "/Plugin/AvatarSplats/Private/Project.usf", "ProjectSplats", SF_Compute);
IMPLEMENT_GLOBAL_SHADER(FSplatCountCS, "/Plugin/AvatarSplats/Private/Sort.usf", "CountDigits", SF_Compute);
IMPLEMENT_GLOBAL_SHADER(FSplatScanCS, "/Plugin/AvatarSplats/Private/Sort.usf", "ScanDigits", SF_Compute);
IMPLEMENT_GLOBAL_SHADER(FSplatScatterCS, "/Plugin/AvatarSplats/Private/Sort.usf", "ScatterDigits", SF_Compute);
IMPLEMENT_GLOBAL_SHADER(FSplatDrawVS, "/Plugin/AvatarSplats/Private/Draw.usf", "SplatVertex", SF_Vertex);
IMPLEMENT_GLOBAL_SHADER(FSplatDrawPS, "/Plugin/AvatarSplats/Private/Draw.usf", "SplatPixel", SF_Pixel);
IMPLEMENT_GLOBAL_SHADER(FSplatFullScreenVS, "/Plugin/AvatarSplats/Private/Composite.usf", "FullScreenVertex", SF_Vertex);
IMPLEMENT_GLOBAL_SHADER(FSplatColourPS, "/Plugin/AvatarSplats/Private/Composite.usf", "CompositeColour", SF_Pixel);
IMPLEMENT_GLOBAL_SHADER(FSplatSurfacePS, "/Plugin/AvatarSplats/Private/Composite.usf", "CompositeSurface", SF_Pixel);

class FAvatarSplatsShadersModule : public IModuleInterface
{
public:
	virtual void StartupModule() override
	{
		const FString PluginDirectory = IPluginManager::Get().FindPlugin(TEXT("AvatarSplats"))->GetBaseDir();
		AddShaderSourceDirectoryMapping(TEXT("/Plugin/AvatarSplats"), PluginDirectory / TEXT("Shaders"));
	}
};

IMPLEMENT_MODULE(FAvatarSplatsShadersModule, AvatarSplatsShaders)
