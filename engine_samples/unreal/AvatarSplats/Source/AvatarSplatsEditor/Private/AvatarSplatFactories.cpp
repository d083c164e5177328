#include "AvatarSplatFactories.h"

#include "AssetRegistry/AssetData.h"
#include "AvatarSplatActor.h"
#include "AvatarSplatAsset.h"
#include "HAL/FileManager.h"
#include "Misc/FeedbackContext.h"
#include "Misc/FileHelper.h"
#include "Modules/ModuleManager.h"

IMPLEMENT_MODULE(FDefaultModuleImpl, AvatarSplatsEditor)

UAvatarSplatFactory::UAvatarSplatFactory()
{
	SupportedClass = UAvatarSplatAsset::StaticClass();
	Formats.Add(TEXT("glb;Avatar splats"));
	bCreateNew = false;
	bEditorImport = false;
}

UObject* UAvatarSplatFactory::FactoryCreateFile(UClass* InClass, UObject* InParent, FName InName, EObjectFlags Flags,
	const FString& Filename, const TCHAR* Parms, FFeedbackContext* Warn, bool& bOutOperationCanceled)
{
	const auto Reject = [&](const FString& Reason) -> UObject*
	{
		Warn->Logf(ELogVerbosity::Error, TEXT("Cannot import the splats of %s: %s"), *Filename, *Reason);
		return nullptr;
	};
	UObject* Existing = FindObject<UObject>(InParent, *InName.ToString());
	if (Existing && !Existing->IsA<UAvatarSplatAsset>())
	{
		return Reject(TEXT("an asset of another class has that name"));
	}
	TArray64<uint8> Glb;
	if (IFileManager::Get().FileSize(*Filename) > int64(MAX_uint32) || !FFileHelper::LoadFileToArray(Glb, *Filename))
	{
		return Reject(TEXT("it cannot be opened, or exceeds a glb's limit of 4 GiB"));
	}
	// A new asset starts outside the package, so that a bad file leaves nothing there.
	UAvatarSplatAsset* Asset = Existing ? CastChecked<UAvatarSplatAsset>(Existing) : NewObject<UAvatarSplatAsset>();
	if (const FString Reason = Asset->ReadGlb(Glb); !Reason.IsEmpty())
	{
		return Reject(Reason);
	}
	if (!Existing)
	{
		Asset->Rename(*InName.ToString(), InParent, REN_DontCreateRedirectors | REN_NonTransactional);
		Asset->SetFlags(Flags);
	}
	Asset->MarkPackageDirty();
	return Asset;
}

UAvatarSplatActorFactory::UAvatarSplatActorFactory()
{
	DisplayName = NSLOCTEXT("AvatarSplats", "ActorFactoryName", "Splat Avatar");
	NewActorClass = AAvatarSplatActor::StaticClass();
}

bool UAvatarSplatActorFactory::CanCreateActorFrom(const FAssetData& AssetData, FText& OutErrorMsg)
{
	if (AssetData.IsValid() && AssetData.IsInstanceOf(UAvatarSplatAsset::StaticClass()))
	{
		return true;
	}
	OutErrorMsg = NSLOCTEXT("AvatarSplats", "NotSplats", "This is not an avatar's splats.");
	return false;
}

void UAvatarSplatActorFactory::PostSpawnActor(UObject* Asset, AActor* NewActor)
{
	Super::PostSpawnActor(Asset, NewActor);
	CastChecked<AAvatarSplatActor>(NewActor)->SetAvatar(Cast<UAvatarSplatAsset>(Asset));
}
